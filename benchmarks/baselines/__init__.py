"""The servers and engines that confabn is measured against."""
