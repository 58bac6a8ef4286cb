"""Runs untrusted Python in a confined process. Internal to HyperTool: nothing here is a public interface."""
