"""Tell the two kinds of container apart by name: a folder, or a model file.

A model file holds a tokenizer together with the weights. `targets/containers` reads and saves it.
"""

MODEL_FILE_SUFFIXES = (".gguf",)


def is_model_file(path: str) -> bool:
    return path.lower().endswith(MODEL_FILE_SUFFIXES)
