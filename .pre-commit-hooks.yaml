- id: tokmend
  name: tokmend
  description: Lint the tokenizers in this repository.
  language: python
  entry: tokmend check .
  # A change to one file can break another, so whole tokenizers are checked.
  pass_filenames: false
  files: '(^|/)(tokenizer(_config)?|special_tokens_map|added_tokens|vocab|tekken|chat_template|(generation_|sentence_bert_)?config)\.json$|(^|/)(vocab|merges)\.txt$|\.(model|spm|jinja)$'
