"""The tables that follow llama.cpp's source, and the survey that shows where they differ."""

from tests.gguf.files import converted, gguf_folder, write_gguf
from tests.gguf.survey_tables import differences
from tests.support import write_tree
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import pipeline

VOCAB_SOURCE = """
    if (tokenizer_pre == "brand-new") {}
    if (false
            || t.first == "<|file_sep|>" // a comment
            || t.first == "<|next_file|>"
            ) {
        special_fim_sep_id = t.second;
    }
"""


def test_the_survey_names_what_only_one_side_has(tmp_path):
    keys = '{ KEY, "tokenizer.ggml.normalizer.nfd" },'
    write_tree(tmp_path, {"src/llama-vocab.cpp": VOCAB_SOURCE, "src/llama-arch.cpp": keys})
    lines = list(differences(tmp_path))
    assert "texts for fim_sep, only in llama.cpp: <|next_file|>" in lines
    assert "texts for fim_sep, only in tokmend: <|plamo:file_separator|>" in lines
    assert "pre-tokenizers, only in llama.cpp: brand-new" in lines
    assert "normalizer keys, only in llama.cpp: tokenizer.ggml.normalizer.nfd" in lines
    assert any(line.startswith("stop texts: not found") for line in lines)


def test_known_texts_stop_generation_and_fill_in_texts_match_whatever_their_type(tmp_path):
    keys = converted("chat")
    stop = len(keys["tokens"])
    keys["tokens"] += ["<|eot|>", "<|code_prefix|>"]
    keys["token_type"] += [1, 1]
    loaded = pipeline(Bundle(gguf_folder(write_gguf(tmp_path / "m.gguf", keys))))
    assert stop in loaded.vocab.stop_ids
    assert stop + 1 not in loaded.vocab.stop_ids
    assert loaded.encode("<|code_prefix|><|eot|>") == (stop + 1, stop)
