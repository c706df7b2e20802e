"""The models that Olive cannot load by itself. `init` writes a script that calls one of these loaders."""
