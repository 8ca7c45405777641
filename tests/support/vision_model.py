"""Making a model of SmolVLM's architecture that is so small that it answers in milliseconds."""

TEMPLATE = """\
{%- if tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.content is string %}{{ message.content }}
{%- else %}{% for part in message.content %}{{ part.text or "<image>" }}{% endfor %}{% endif %}
{%- for call in message.tool_calls %}<tool_call>
{{ {"name": call.function.name, "arguments": call.function.arguments} | tojson }}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
HIDDEN_SIZE = 128
_TILES = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]


def make_vision_model(tokenizer_source, target):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_source, model_max_length=2048)
    markers = ["<|im_start|>", "<global-img>", *_TILES]
    tokenizer.add_special_tokens(
        {"eos_token": "<|im_end|>", "pad_token": "<|pad|>", "additional_special_tokens": markers}
    )
    image_processor = transformers.Idefics3ImageProcessorPil(
        size={"longest_edge": 128}, max_image_size={"longest_edge": 64}
    )
    processor = transformers.Idefics3Processor(
        image_processor, tokenizer, image_seq_len=4, chat_template=TEMPLATE
    )
    layers = {"hidden_size": HIDDEN_SIZE, "intermediate_size": 256, "num_attention_heads": 2}
    layers |= {"num_hidden_layers": 2, "initializer_range": 0.1}
    config = transformers.Idefics3Config(
        text_config=layers
        | {"vocab_size": len(tokenizer), "max_position_embeddings": 2048, "model_type": "llama"},
        vision_config=layers | {"image_size": 64, "patch_size": 16},
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    torch.manual_seed(0)
    model = transformers.Idefics3ForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig(eos_token_id=tokenizer.eos_token_id)
    processor.save_pretrained(target)
    model.save_pretrained(target)
