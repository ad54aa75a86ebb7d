"""The work on one tokenizer: diagnose it, plan its fixes, and build its findings."""
