"""What tokens cost."""

from pydantic import NonNegativeFloat

from .._settings import Settings


class Price(Settings):
    """US dollars for a million tokens. The cache rates default to `input`.

    Attributes:
        input: For the prompt.
        output: For the reply, thinking included.
        cached_input: For tokens read from the service's prompt cache.
        cache_write: For tokens written to it.
    """

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def of(self, input: float, output: float, cached: float = 0, written: float = 0) -> float:
        """The cost of a call. `input` includes the tokens `cached` and `written` to the cache."""
        read = self.input if self.cached_input is None else self.cached_input
        write = self.input if self.cache_write is None else self.cache_write
        plain = max(input - cached - written, 0)
        return (plain * self.input + cached * read + written * write + output * self.output) / 1e6


def listed_price(service: str, model: str) -> Price | None:
    """The base rates in genai-prices' bundled list. Importing it is slow, so use a thread."""
    from genai_prices import Usage, calc_price

    def rate(**tokens: int) -> float:
        return float(calc_price(Usage(**tokens), model, provider_id=service).total_price * 1000)

    try:
        return Price(
            input=rate(input_tokens=1000),
            output=rate(output_tokens=1000),
            cached_input=rate(input_tokens=1000, cache_read_tokens=1000),
            cache_write=rate(input_tokens=1000, cache_write_tokens=1000),
        )
    except LookupError:
        if service == "openrouter" and ":" in model:  # a suffix such as `:nitro` picks a route
            return listed_price(service, model.rpartition(":")[0])
        return None
