"""A model-based test that looks for false successes.

`machine` makes random calls to the tools that write, in a repository from `world`. `snapshot` reads that repository
with plain git and REST before and after each call, and `checks` compares the change with what `rules` predict.
Only `clients` may import the product.
"""
