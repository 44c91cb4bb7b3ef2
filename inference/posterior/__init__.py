"""The numerical machinery behind NUTS and ADVI."""
