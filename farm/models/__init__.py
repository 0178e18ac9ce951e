"""Describe a model, make its inputs, compute references and cut subgraphs."""
