"""Policies for programs that lack rlrepro."""
