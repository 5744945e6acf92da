"""Archives that no PyTorch would write, from the text of their code and the bytes of their pickles."""

import io
import struct
import textwrap
import zipfile

EMPTY_MODULE = b"c__torch__\nM\n)\x81}b"


def zip_of(files, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression, compresslevel=1) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def handmade(members, data=EMPTY_MODULE, before="", records=None, compression=zipfile.ZIP_STORED):
    """`members` is the body of the top class, M, and `before` is code above it."""
    body = textwrap.indent(textwrap.dedent(members), "  ")
    files = {
        "version": "10",
        "constants.pkl": b"\x80\x02).",
        "data.pkl": b"\x80\x02" + data + b".",
        "code/__torch__.py": f"{textwrap.dedent(before)}\nclass M(Module):\n{body}\n",
    }
    return zip_of({f"m/{name}": each for name, each in (files | (records or {})).items()}, compression)


def pickled_string(text):
    return b"X" + len(text).to_bytes(4, "little") + text.encode()


def pickled_ints(numbers):
    return b"(" + b"".join(b"\x8a\x08" + struct.pack("<q", number) for number in numbers) + b"t"


def pickled_object(name, **attributes):
    pairs = b"".join(pickled_string(key) + value for key, value in attributes.items())
    return f"c__torch__\n{name}\n".encode() + b")\x81}(" + pairs + b"ub"


def pickled_view(sizes, strides, offset=0, storage="Float"):
    """The arguments that rebuild a tensor over the record data/0, without the tuple's end."""
    kind = f"ctorch\n{storage}Storage\n".encode()
    identity = pickled_string("storage") + kind + pickled_string("0") + pickled_string("cpu") + b"K\x04"
    return (
        b"((" + identity + b"tQ" + pickled_ints([offset])[1:-1] + pickled_ints(sizes) + pickled_ints(strides)
    )
