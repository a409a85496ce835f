"""Faster forms of `Ops` for XLA's CPU backend. A test holds each equal to the plain one."""
