"""The models that tests use. Run as a module, it downloads them, since the tests run with no network."""

from callgate_router.checkpoint import locate

GRANITE = "ibm-granite/granite-4.0-350m"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

if __name__ == "__main__":
    for name in (GRANITE, SMOLLM):
        locate(name, None)
        locate(name, None, ["*.safetensors"])
