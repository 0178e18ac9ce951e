"""Phones and boards behind adb servers. Only this package imports adbutils."""
