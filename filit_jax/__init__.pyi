from . import nets as nets
from .api.evaluation import evaluate as evaluate
from .api.training import learn as learn
from .api.training import train as train
from .config import preset as preset
from .data.dataset import Dataset as Dataset
from .errors import FilitError as FilitError
from .methods.filit import losses as losses
from .methods.filit.row_mask import mask_rows as mask_rows
from .model.editing import blend as blend
from .model.editing import compare as compare
from .model.editing import forget as forget
from .model.file import load as load
from .model.file import save as save
from .model.model import Model as Model
from .model.packs import Pack as Pack
from .model.packs import add as add
from .model.packs import load_pack as load_pack
from .model.packs import pack as pack
from .model.packs import save_pack as save_pack
from .notebook import show as show
from .readers.reading import read_dataset as read_dataset
from .synthesis.matching import read_label_maps as read_label_maps
from .training.method import StepInputs as StepInputs
from .training.trainer import Progress as Progress
from .weights.perceptual import load_perceptual as load_perceptual

__version__: str
