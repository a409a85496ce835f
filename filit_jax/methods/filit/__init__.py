"""FILIT as the supplement describes it. docs/method.md maps each equation to its function."""
