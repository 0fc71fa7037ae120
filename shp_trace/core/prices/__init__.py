"""What tokens cost: the user's price file first, then genai-prices."""

from shp_trace.core.prices.lookup import Prices
from shp_trace.core.prices.rates import Rate, Tokens

__all__ = ["Prices", "Rate", "Tokens"]
