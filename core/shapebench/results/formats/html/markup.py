"""Building a page as a tree, so that text can never become markup."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, tostring

from shapebench.files import printable

Child = Element | str | None


def tag(name: str, /, *children: Child | Iterable[Child], **attributes: object) -> Element:
    """An underscore in an attribute's name is a dash, or at its end nothing."""
    element = Element(name)
    for key, value in attributes.items():
        if value is not None:
            text = f"{value:.5g}" if isinstance(value, float) else str(value)
            element.set(key.rstrip("_").replace("_", "-"), text)
    for group in children:
        for child in [group] if isinstance(group, Element | str | None) else group:
            if isinstance(child, Element):
                element.append(child)
            elif child and len(element):
                element[-1].tail = (element[-1].tail or "") + child
            elif child:
                element.text = (element.text or "") + child
    return element


def document(root: Element) -> str:
    text = tostring(root, encoding="unicode", method="html")
    return printable(f"<!doctype html>\n{text}\n", keep="\n")
