"""Reading tables, preparing each site's rows, and agreeing on one encoding."""
