"""From a block's text to code that may run: parsing, checking, the policy, and its run-time guards."""
