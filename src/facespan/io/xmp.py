"""XMP packets as trees. RDF lets a field be written in three ways, and this reads them all."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from facespan._core.errors import InputError, truncate_text

Node = Any
MAX_BYTES = 2**26

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "facespan": "urn:facespan:xmp:1#",
}
_EMPTY = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_NAMESPACES["rdf"]}"/>
</x:xmpmeta>""".encode()


class Packet:
    """An XMP packet. Whatever is not changed is written back as it was."""

    def __init__(self, content: bytes) -> None:
        if len(content) > MAX_BYTES:
            raise InputError(f"its XMP is larger than the limit of {MAX_BYTES >> 20} MB")
        if 0 not in content[:4]:  # Cameras pad it with zeros, which UTF-16 has anyway.
            content = content.rstrip(b"\0\r\n ")
        parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
        try:
            self._tree = etree.fromstring(content if content.strip() else _EMPTY, parser)
        except etree.XMLSyntaxError as error:
            raise InputError(f"its XMP is damaged ({truncate_text(error.msg, 120)})") from None
        self._tree = self._tree.getroottree()
        self._rdf: Node = next(self._tree.iter(_expand_tag("rdf:RDF")), None)
        if self._rdf is None or self._tree.docinfo.doctype:
            raise InputError("it holds XML that is not XMP")

    def find_property(self, name: str) -> Node | None:
        return next(
            (
                node
                for description in self._rdf
                for node in description.iterchildren(_expand_tag(name))
            ),
            None,
        )

    def add_property(self, name: str) -> Node:
        """Add a structure in a new `rdf:Description`."""
        about = _expand_tag("rdf:about")
        # XMP requires every description to have the same `rdf:about`.
        subject = next(
            (description.get(about) for description in self._rdf if description.get(about)), ""
        )
        return add_structure(_add(self._rdf, "rdf:Description", {about: subject}), name)

    def list_values(self) -> list[str]:
        """The text of every element and attribute."""
        return [*map(str, self._rdf.xpath(".//text() | .//@*"))]

    def serialize(self) -> bytes:
        return bytes(etree.tostring(self._tree, encoding="utf-8")) + b"\n"


def find_field(structure: Node | None, name: str) -> Node | None:
    return None if structure is None else _get_fields(structure).find(_expand_tag(name))


def get_text(structure: Node | None, name: str) -> str:
    if structure is None:
        return ""
    fields = _get_fields(structure)
    return str(fields.get(_expand_tag(name)) or fields.findtext(_expand_tag(name)) or "").strip()


def set_text(structure: Node, name: str, value: str) -> None:
    """The field must exist."""
    if (node := find_field(structure, name)) is None:
        _get_fields(structure).set(_expand_tag(name), value)
    else:
        node.text = value


def iter_items(array: Node | None) -> Iterator[Node]:
    return iter(()) if array is None else array.iterfind(f"*/{_expand_tag('rdf:li')}")


def add_structure(parent: Node, name: str, values: dict[str, str] | None = None) -> Node:
    structure = _add(_get_fields(parent), name, {_expand_tag("rdf:parseType"): "Resource"})
    for key, value in (values or {}).items():
        _add(structure, key).text = value
    return structure


def ensure_bag(structure: Node, name: str) -> Node:
    """The array in that field, which is added if it is not there."""
    if (array := find_field(structure, name)) is None:
        array = _add(_get_fields(structure), name)
    bag = array.find("*")
    return _add(array, "rdf:Bag") if bag is None else bag


def _get_fields(structure: Node) -> Node:
    inner = structure.find(_expand_tag("rdf:Description"))
    return structure if inner is None else inner


def _add(parent: Node, name: str, attributes: dict[str, str] | None = None) -> Node:
    prefix = name.split(":")[0]
    node = etree.SubElement(parent, _expand_tag(name), attributes, {prefix: _NAMESPACES[prefix]})
    node.tail = "\n"
    return node


def _expand_tag(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"
