"""Reduces an error of ONNX Runtime to the part that tells a user what went wrong."""

import locale
import re

_NOISE = re.compile(
    "|".join(
        [
            r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
            # A place in the C++ source. On Windows a bare function name follows it, and elsewhere a whole signature.
            r"[A-Za-z]:\\\S+\.(cc|cpp|h):\d+ ([^\s<]|<[^<>]*(<[^<>]*>[^<>]*)*>)+( \(\))? ",
            r"(?<![^\s:])[^\s:\\]+\.(cc|cpp|h):\d+ .*?\)( const)?( \[with .*?\])? ",
            # DirectML names the place, the address in its library, the thread and the error's number.
            r"[A-Za-z]:\\\S+\.(cc|cpp|h)\(\d+\)\\\S+: \(caller: \w+\) \w+\(\d+\) tid\(\w+\) ",
        ]
    )
)


def plain_reason(error: Exception) -> str:
    """Return the message of an error as one line, without ONNX Runtime's status code and places in its source."""
    # Windows words its own errors in the system's code page, which ONNX Runtime then fails to read as UTF-8.
    text = error.object.decode(locale.getencoding(), "replace") if isinstance(error, UnicodeDecodeError) else str(error)
    # Wide characters that were copied as bytes leave a zero after each letter.
    line = " ".join(text.replace("\0", "").split())
    return " ".join(_NOISE.sub(" ", line).split())
