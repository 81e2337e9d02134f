"""The output formats. Each turns a run, or its tables and notes, into text."""
