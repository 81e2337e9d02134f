"""Calls all that is public with arguments that were valid until one or two were spoilt.

expressions.py  a call as a tree that can be changed, evaluated and printed as source
values.py       the names that such source may use: ordinary values, and ones that misbehave
subjects.py     finds what is public, and valid calls of each
corruption.py   spoils a valid call
checks.py       what must hold of any call
sweep.py        runs the calls in a child process, and names the one that ends it

A fault is printed as source, which runs after `from bad_arguments.values import *`.
"""
