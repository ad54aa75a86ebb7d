- id: tokmend
  name: tokmend
  description: Report what a commit introduces in this repository's tokenizers.
  language: python
  entry: tokmend check . --against @HEAD
  # A change to one file can break another, so whole tokenizers are checked.
  pass_filenames: false
  # `files` never matches a deleted file. tokmend returns at once if none of these has changed.
  always_run: true
  files: '(^|/)(tokenizer\.json|([^/]+-)?(vocab\.json|merges\.txt)|([^/]+-)?vocab\.txt|tekken(_\d+)?\.json|[^/]+\.tiktoken|tiktoken\.model|tokenizer\.model|(?i:[^/]*\.spm|[^/]*(tokeni[sz]er|piece|spm|bpe|unigram|vocab)[^/]*\.model|sp\.model)|[^/]+\.model\.v\d+(m\d+)?|[^/]+\.model\.v\d+(m\d+)?|tokenizer_config\.json|special_tokens_map\.json|model_index\.json|modules\.json|adapter_config\.json|added_tokens\.json|chat_template\.jinja|chat_template\.json|config\.json|generation_config\.json|sentence_bert_config\.json|processor_config\.json|preprocessor_config\.json|tokenizer\.(\d{1,9}(?:\.\d{1,9})*)\.json|additional_chat_templates/[^/]*\.jinja|tokenization_[^/]*\.py|(?i:[^/]*\.gguf))$'
