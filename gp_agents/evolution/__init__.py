"""The evolution loop and its steps: forming teams, scoring, selection and breeding."""
