"""The kinds of Gymnasium space that a policy supports. Importing a kind's module registers it."""

from . import box, composite, discrete, ordered  # noqa: F401
