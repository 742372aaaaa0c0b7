"""What evolves: trees, their text, the operators that change them, and teams of them."""
