"""The class lists of public data sets, each in the form of a `classes.txt`."""
