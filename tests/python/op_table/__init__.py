"""The one table of ops that drives the generic tests.

ops.py      the table, gathered from subjects/: add a new op's entry there
builders.py short ways to write an entry
samples.py  the arguments that entries are tried with
entry.py    what an entry and a sample are
data.py     arrays that exist in both libraries, and how they are compared
dtypes.py   the dtypes and their promotion rules, stated independently of the library
"""
