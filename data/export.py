"""Write the World Bank fertility panel in long form. Usage: python data/export.py"""

from pathlib import Path

from statsmodels.datasets import fertility

wide = fertility.load_pandas().data.set_index("Country Name").rename_axis("country").filter(regex=r"^\d{4}$")
long = wide.reset_index().melt("country", var_name="year", value_name="fertility").dropna()
# The source has three decimals; statsmodels' copy carries floating-point residue after them.
long = long.round({"fertility": 10}).sort_values(["country", "year"])
long.to_csv(Path(__file__).with_name("fertility.csv"), index=False, lineterminator="\n")
print(f"{long.country.nunique()} of {len(wide)} countries have a value; {len(long)} rows")
