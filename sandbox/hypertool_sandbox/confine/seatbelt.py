"""The macOS system sandbox."""

import ctypes
import json


def profile(readable: list[str]) -> str:
    rules = ["(version 1)", "(deny default)", "(allow sysctl-read)", "(allow signal (target self))"]
    if readable:
        folders = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in readable)
        rules += ["(allow file-read-metadata)", f"(allow file-read* file-map-executable {folders})"]
    return "\n".join(rules)


def enter(readable: list[str]) -> None:
    problem = ctypes.c_char_p()
    system = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    if system.sandbox_init(profile(readable).encode(), ctypes.c_uint64(0), ctypes.byref(problem)):
        raise OSError((problem.value or b"sandbox_init failed").decode(errors="replace"))
