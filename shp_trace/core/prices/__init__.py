"""What calls cost: the user's price file first, then genai-prices."""

from shp_trace.core.prices.lookup import Price, Prices
from shp_trace.core.prices.rates import Context, Mix, Rate, Tokens

__all__ = ["Context", "Mix", "Price", "Prices", "Rate", "Tokens"]
