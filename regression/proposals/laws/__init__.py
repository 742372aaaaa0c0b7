"""The search for physical laws: products of powers, combined by sums and functions."""
