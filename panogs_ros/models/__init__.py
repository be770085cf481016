"""The forward passes of SigLIP 2 and SAM 2.1, on their published weights.

Importing transformers takes a fifth of a real-time run, and its layers cannot skip patches or run in 8 bits on a CPU.
Its models are the twins that these are tested against.
"""
