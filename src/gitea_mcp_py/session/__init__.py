"""The record of a conversation, and the rules that rest on it.

`record` stores what was shown and allowed, and `results` adds each result to it. `reads` and `heads` keep a write from
acting on what was not read. `guard` keeps private data private, and `permissions` has what the user must allow.
"""
