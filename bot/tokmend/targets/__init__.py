"""Turn a folder or a Hub repo into files, and run a job on each tokenizer."""
