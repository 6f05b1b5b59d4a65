"""The ledger keeps a record of every session, from which the session can be resumed.

`record` and `launch` define what is stored, `states` the states of a record, and `ledger` stores
the changes. The hook and each scan (`update`) keep the records current. `why_it_ended` works out
what became of a session, and `held_back` whether it may come back. See docs/resuming.md.
"""
