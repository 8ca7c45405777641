r"""Deriving a model's format from its chat template. No model's name is known here.

A template writes a past reply as the model was trained to write it. So the format can be found by
rendering made-up replies, called *probes*, and looking at what the template puts around their
words. The words are ones that no template contains, such as `qzfirst`, so they are easy to find.
The template is run, not read, which is why this works however its Jinja is written.

With Qwen3's template, the steps are these:

1. `input_conventions.py` and `roles.py` find the shape of message that the template renders.
2. `probes.py` renders a question with a reply that has one call, and takes off the generation
   prompt. What is left is what the model would have written:

       <think>\n\n</think>\n\n<tool_call>
       {"name": "qzfirst", "arguments": {"qzkeya": "Qzvaluea", "qzkeyb": "Qzvalueb"}}
       </tool_call><|im_end|>

3. `reasoning.py` finds the markers `<think>` and `</think>`, from a probe that has reasoning.
   `turns.py` takes off the empty reasoning, and the `<|im_end|>` that ends the turn.
4. `literal_bodies.py` and `tagged_body.py` have a recogniser for each kind of body. The one for
   JSON finds the object, and turns the probe's words into placeholders:
   `{"name": "{name}", "arguments": {arguments}}`.
5. `call_syntax.py` takes the text before and after the body as the start and end markers. A probe
   with two calls shows what stands between bodies.
6. Several recognisers may fit, so each gives only a candidate. `proof.py` renders further replies,
   with typed values and awkward strings, and parses them back. The candidate that misreads the
   fewest is the format.

`analysis.py` runs these steps. Read it first.
"""
