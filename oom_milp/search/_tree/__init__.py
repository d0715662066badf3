"""Spatial branch and bound: the open boxes, bound tightening, branching, and the certificate's records."""
