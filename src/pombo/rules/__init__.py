"""The rules of delivery, which do no I/O.

They are given an account's state, the inputs, the time and a source of randomness, and they
produce the changes to write.
"""
