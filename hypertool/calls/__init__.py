"""The one path of every call: arguments, rules, journal, approval, scheduling, source, value."""
