"""Content blocks that only one harness or API writes, as blocks that any chat model takes."""

from typing import Any

from context_compression.core.messages import as_json


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def as_blocks(content: str | list[Any]) -> list[Any]:
    if isinstance(content, list):
        return content
    return [text_block(content)] if content else []


def image_blocks(urls: Any) -> list[Any]:
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls] if isinstance(urls, list) else []


def portable(block: Any) -> list[Any]:
    """A block of no such kind stays as it is."""
    match block:
        case {"type": "text", **rest} if rest in ({}, {"text": None}):
            return []
        case {"type": "input_text" | "output_text", "text": str(text)}:
            return [text_block(text)]
        case {"type": "input_image" | "computer_screenshot", "image_url": str(url)}:
            return image_blocks([url])
        case {"type": "image", "image_urls": list(urls)}:  # OpenHands
            return image_blocks(urls)
        case {"type": "image", "data": str(data)} if mime_type := block.get("mimeType") or block.get("mediaType"):
            return [{"type": "image", "base64": data, "mime_type": mime_type}]  # pi, Cline and MCP
        case {"type": "file", "path": str(path), "content": str(text)}:  # Cline
            return [text_block(f"{path}\n{text}")]
    return [block]


def result_content(value: Any) -> str | list[Any]:
    """What a tool returned. Structured data reaches a model as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(b, str) or (isinstance(b, dict) and "type" in b) for b in value):
        return [each for block in value for each in portable(block)]
    return as_json(value)
