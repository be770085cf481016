"""The 2D models: the protocols that any model can implement, and the networks of SigLIP and SAM 2.1.

The default networks are written out here, and are tested against transformers. Importing that package takes a fifth of
a real-time run, and its layers cannot skip patches or run in 8 bits on a CPU.
"""
