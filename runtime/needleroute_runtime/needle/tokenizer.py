"""Needle's SentencePiece tokenizer."""

from collections.abc import Sequence

from sentencepiece import SentencePieceProcessor

from needleroute_runtime.errors import ModelUnavailableError

PAD, END, TOOL_CALL, TOOLS = 0, 1, 4, 5


class NeedleTokenizer:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._pieces = SentencePieceProcessor()
        try:
            self._pieces.load_from_serialized_proto(model)
        except RuntimeError as error:
            raise ModelUnavailableError(f"Needle's tokenizer cannot be read: {error}") from error

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, text: str) -> list[int]:
        return list(self._pieces.encode(text.encode(errors="replace")))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._pieces.decode(list(ids)))

    def token_text(self, token: int) -> str:
        """Return what one token adds to the output. A byte counts as one character."""
        piece: str = self._pieces.id_to_piece(token)
        if self._pieces.is_control(token) or self._pieces.is_unknown(token):
            return ""
        if self._pieces.is_byte(token):
            return chr(int(piece[1:-1], 16))
        return piece.replace("▁", " ")
