"""Mail, HTML and image files, as a person sees them. The CLI uses these, so none needs torch."""
