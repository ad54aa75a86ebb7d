- id: tokmend
  name: tokmend
  description: Report what a commit introduces in this repository's tokenizers.
  language: python
  entry: tokmend check . --against @HEAD
  # A change to one file can break another, so whole tokenizers are checked.
  pass_filenames: false
  files: '(^|/)(tokenizer(_config)?|special_tokens_map|added_tokens|vocab|tekken|chat_template|(generation_|sentence_bert_)?config)\.json$|(^|/)(vocab|merges)\.txt$|\.(model|spm|jinja)$'
