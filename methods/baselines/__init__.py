"""The baselines of the GTG and UniSO papers, a file for each."""
