"""Run loaders over the user's corpus, as a stream.

The corpus is private, and what a check or a proof shows may be published. So no text of it leaves
this package: only figures, single characters, and the examples that `distilling` makes.
"""
