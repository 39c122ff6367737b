"""The record of a conversation, and the rules that rest on it.

`record` stores what was shown and allowed, and `results` adds each result to it. The three rules are in `permissions`
(the user can allow one write), `reads` (read before replacing) and `guard` (private data stays private).
"""
