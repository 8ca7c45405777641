"""A model without its weights: files, tokenizer, prompts, format and grammars."""
