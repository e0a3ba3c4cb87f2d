"""Guesses from the habits of real models. Unlike the rules, none follows from the specification."""
