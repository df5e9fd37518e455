"""The GIMP and Krita plug-ins' installer, and the bridge process that serves their requests."""
